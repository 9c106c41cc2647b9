package configfile

import (
	"errors"
	"reflect"

	"github.com/master/master/pkg/config"
)

// Edit calls edit for each setting of type T in cfg, such as every config.Path. It
// clones the slices that it visits, so cfg may be a shallow copy of a configuration in
// use.
func Edit[T any](cfg *config.Config, edit func(*T) error) error {
	return visit(reflect.ValueOf(cfg).Elem(), edit)
}

func visit[T any](value reflect.Value, edit func(*T) error) error {
	if setting, ok := value.Addr().Interface().(*T); ok {
		return edit(setting)
	}
	var errs []error
	switch value.Kind() {
	case reflect.Struct:
		for field, setting := range value.Fields() {
			if field.IsExported() {
				errs = append(errs, visit(setting, edit))
			}
		}
	case reflect.Slice:
		value.Set(reflect.AppendSlice(reflect.Zero(value.Type()), value))
		for _, item := range value.Seq2() {
			errs = append(errs, visit(item, edit))
		}
	}
	return errors.Join(errs...)
}

// Extract returns the defaults with the named top-level settings taken from cfg.
func Extract(cfg *config.Config, keys ...string) *config.Config {
	part := config.Default()
	for _, key := range keys {
		if to, known := setting(part, key); known {
			from, _ := setting(cfg, key)
			to.Set(from)
		}
	}
	return part
}
