package keyrotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/master/master/internal/files/userfile"
)

const (
	// podTokenAge is the longest that a kubelet keeps a pod's token, and an hour to spare.
	podTokenAge = 25 * time.Hour

	reissueAdvice = "For a new token in one, run `master kubectl -n NAMESPACE patch secret NAME -p '{\"data\":{\"token\":null}}'`, and give that token to whoever used the old one."
)

// finishSigning is the last step, after every API server signs with the new key. The token
// controller signs too, and reads the key when it begins to lead.
func (s *session) finishSigning(ctx context.Context, file *signingFile) (Step, error) {
	for _, component := range s.Self.Controllers {
		if err := s.Restart(ctx, component); err != nil {
			return Step{}, err
		}
	}
	step := Step{Finished: true, Done: "New tokens are signed with the new key. Tokens of the old key stay valid until they expire, or until `master keys drop service-account`."}
	if err := s.checkOtherControllers(ctx, file, &step); err != nil {
		return Step{}, err
	}
	old, err := s.api.secretsNotSignedBy(ctx, sets.New(file.keys[0].id))
	if err != nil {
		return Step{}, err
	}
	if len(old) > 0 {
		step.Notes = append(step.Notes, "These Secrets hold tokens of an old key, which never expire:"+listed(old)+"\n"+reissueAdvice)
	}
	return step, setEntry(ctx, s.api.client, signingEnded, time.Now().UTC().Format(time.RFC3339))
}

// checkOtherControllers fails if controllers in another process still sign with an old key.
func (s *session) checkOtherControllers(ctx context.Context, file *signingFile, step *Step) error {
	var forMasters, forUnits []string
	for i, master := range s.masters {
		for _, component := range master.Controllers {
			if i > 0 {
				forMasters = append(forMasters, fmt.Sprintf("%s: run `%s` there", master, restartCommand(master, component)))
			}
		}
		for _, unit := range master.Units {
			// The record of a unit from an earlier release lists no files.
			hasKey := slices.Contains(unit.Files, copyIn(unit, file)) || len(unit.Files) == 0 && unit.Component == "controllers"
			if hasKey && unit.Component != apiServerComponent {
				forUnits = append(forUnits, fmt.Sprintf("the unit %s: %s", unit.Name, updateUnit(unit, file)))
			}
		}
	}
	if len(forMasters)+len(forUnits) == 0 {
		return nil
	}
	signer, err := s.api.secretTokenKey(ctx)
	if err != nil {
		return fmt.Errorf("asking the token controller for a token: %w", err)
	}
	if signer != "" && signer != file.keys[0].id {
		return fmt.Errorf("not finished: the controllers that lead still sign with an old key, and need %s:\n  - %s\nThen run this command again",
			file.path(), strings.Join(slices.Concat(forMasters, forUnits), "\n  - "))
	}
	if signer == "" {
		step.Notes = append(step.Notes, "No token controller has answered. Controllers that lead elsewhere read the new key when they restart.")
	}
	if len(forUnits) > 0 {
		step.Notes = append(step.Notes, fmt.Sprintf("master can check only the controllers that lead. Unless you have done so, give %s to:\n  - %s", file.path(), strings.Join(forUnits, "\n  - ")))
	}
	return nil
}

// DropSigningKeys takes the next step towards having the tokens of all retired
// service-account keys refused. Unless force is set, it fails while such tokens may be in
// use. After an error, it is safe to call again.
func DropSigningKeys(ctx context.Context, o Options, force bool) (Step, error) {
	return takeStep(ctx, o, ServiceAccount, func(s *session) (Step, error) { return s.dropSigningKeys(ctx, force) })
}

func (s *session) dropSigningKeys(ctx context.Context, force bool) (Step, error) {
	file, err := readSigningFile(s.store)
	if err != nil {
		return Step{}, err
	}
	if name, err := s.newKey(ctx, ServiceAccount); err != nil {
		return Step{}, err
	} else if file.stageOf(name) != absent {
		return Step{}, errors.New("a rotation is under way; first finish it with `master keys rotate service-account`")
	}
	kept, err := s.keysThatStay(file)
	if err != nil {
		return Step{}, err
	}
	if len(file.keys) > 1 {
		notes, err := s.dropFromFile(ctx, file, kept, force)
		return Step{Done: "Removed the old keys from " + file.path() + ".", Notes: notes}, err
	}
	file.onlyTrusted = kept
	return Step{Finished: true, Done: "No API server accepts the tokens of a key that master has retired."}, s.putInForce(ctx, file, true)
}

// keysThatStay returns the IDs of the current key, and of those in the user's own files.
func (s *session) keysThatStay(file *signingFile) (sets.Set[string], error) {
	kept := idsOf(file.keys[:1])
	for _, arg := range s.APIServerArgs.Only("service-account-key-file") {
		if arg.Value == file.path() {
			continue
		}
		content, err := userfile.ReadInput(arg.Value)
		if err != nil {
			return nil, err
		}
		ids := idsOf(parseSigningKeys(content))
		if ids.Intersection(idsOf(file.keys[1:])).Len() > 0 {
			return nil, fmt.Errorf("%s: the API server would still accept an old key through %s; take the key out of that file or remove that flag, and reload", arg.Origin, arg)
		}
		kept = kept.Union(ids)
	}
	return kept, nil
}

func (s *session) dropFromFile(ctx context.Context, file *signingFile, kept sets.Set[string], force bool) (notes []string, err error) {
	// An API server that still signs with an old key would lock its own clients out.
	signing := &signingFile{file: file.file, keys: file.keys[:1]}
	if err := s.putInForce(ctx, signing, false); err != nil {
		return nil, err
	}
	secrets, err := s.api.secretsNotSignedBy(ctx, kept)
	if err != nil {
		return nil, err
	}
	if len(secrets) > 0 {
		notes = append(notes, "These Secrets hold tokens of an old key:"+listed(secrets)+"\n"+reissueAdvice)
	}
	signed, err := s.lastSignedWithOldKey(ctx, file)
	if err != nil {
		return nil, err
	}
	if safe := signed.Add(podTokenAge); time.Now().Before(safe) {
		notes = append(notes, fmt.Sprintf("Until %s, pods may hold tokens of an old key. A pod gets a new token when it is deleted and created again.", safe.UTC().Format(time.RFC3339)))
	}
	if len(notes) > 0 && !force {
		return nil, fmt.Errorf("nothing has changed, because tokens that may be in use would stop working.\n%s\nIf an old key has leaked, accept that with --force", strings.Join(notes, "\n"))
	}
	return notes, s.write(signing)
}

// lastSignedWithOldKey returns the last time at which an old key may have signed a token. An API
// server signs with it until it has the promoted file, which only the rotation's end proves.
func (s *session) lastSignedWithOldKey(ctx context.Context, file *signingFile) (time.Time, error) {
	record, err := readRecord(ctx, s.api.client)
	last := file.lastRetired()
	if ended, invalid := time.Parse(time.RFC3339, record[signingEnded]); invalid == nil && ended.After(last) {
		last = ended
	}
	return last, err
}
