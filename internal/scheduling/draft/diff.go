package draft

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// document is a pod as decoded JSON.
type document = map[string]any

func toDocument(pod *corev1.Pod) (document, error) {
	return runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
}

// listEnd is the last step in the path of an item that is appended to a list.
const listEnd = "-"

// change is one value that differs between two documents. Nil means absent.
type change struct {
	path     []string
	from, to any
}

func (c change) appends() bool { return c.path[len(c.path)-1] == listEnd }

// field is the path as people read it.
func (c change) field() string { return strings.Join(c.path, ".") }

// diff lists the smallest values that differ, so that edits to different keys of
// one map, or additions to one list, stay apart.
func diff(path []string, from, to any) []change {
	if reflect.DeepEqual(from, to) {
		return nil
	}
	below := func(step string) []string { return append(slices.Clip(path), step) }
	var changes []change
	if fromMap, toMap, ok := both[document](from, to); ok {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(fromMap)), maps.Keys(toMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			changes = append(changes, diff(below(key), fromMap[key], toMap[key])...)
		}
		return changes
	}
	fromList, toList, ok := both[[]any](from, to)
	switch kept := len(fromList); {
	case ok && kept == len(toList):
		for i := range kept {
			changes = append(changes, diff(below(strconv.Itoa(i)), fromList[i], toList[i])...)
		}
	case ok && kept < len(toList) && slices.EqualFunc(fromList, toList[:kept], reflect.DeepEqual):
		for _, item := range toList[kept:] {
			changes = append(changes, change{path: below(listEnd), to: item})
		}
	default:
		changes = []change{{path, from, to}}
	}
	return changes
}

// both reports whether each of two values is a T or absent.
func both[T any](a, b any) (T, T, bool) {
	first, isFirst := a.(T)
	second, isSecond := b.(T)
	return first, second, (isFirst || a == nil) && (isSecond || b == nil)
}
