package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/fleet"
	"github.com/edgespool/edgespool/agent/internal/pattern"
	"github.com/edgespool/edgespool/agent/internal/wire"
	"github.com/edgespool/edgespool/agent/remote/kept"
	"github.com/edgespool/edgespool/agent/remote/signed"
)

const (
	// maxReason keeps a refusal small, since it goes to the centre with every report.
	maxReason = 300
	// longestMiss is the longest pause before a version that could not be had is fetched again.
	longestMiss = 6 * time.Hour
)

// errNotStarted marks a version that is valid, but whose inputs or sinks could not be opened.
var errNotStarted = errors.New("it could not be started")

func fetchSignature(ctx context.Context, source fleet.Files, r *config.Remote) ([]byte, error) {
	if source == nil {
		return nil, errors.New("the link sink is not running")
	}
	return source.Fetch(ctx, r.Name+signed.Suffix, signed.MaxSize)
}

// Check fetches the signed file and verifies it, and says what it has found. It keeps nothing.
func Check(ctx context.Context, source fleet.Files, r *config.Remote) (proved string, err error) {
	text, err := fetchSignature(ctx, source, r)
	if err != nil {
		return "", err
	}
	signature, err := signed.Parse(text, r.Key)
	if err == nil {
		_, err = fetchSigned(ctx, source, r, signature)
	}
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s is offered with the valid signature %s of %s", r.Name, signature.ID, signed.Date(signature.Time)), nil
}

func fetchSigned(ctx context.Context, source fleet.Files, r *config.Remote, signature *signed.Signature) ([]byte, error) {
	file, err := source.Fetch(ctx, r.Name, config.MaxSigned)
	if err == nil && !signature.Verify(r.Key, file) {
		err = fmt.Errorf("%s does not match its signature: it is forged, incomplete, or was changed after it was signed", r.Name)
	}
	return file, err
}

// consider takes the version with this signature, unless it runs or is to be left alone.
func (f *Follower) consider(ctx context.Context, text []byte) {
	signature, err := signed.Parse(text, f.remote.Key)
	if err != nil {
		f.offered = ""
		f.refuse(f.remote.Name+signed.Suffix, err)
		return
	}
	id, failed := signature.ID, f.state.Failed
	if id != f.offered {
		f.offered, f.notBefore, f.misses = id, time.Time{}, 0
		if failed != nil && failed.ID == id {
			f.state.Refused = failed.Reason
			f.pauseAfterFailure()
		}
	}
	if f.runs(id) {
		f.state.Refused = ""
		return
	}
	if time.Now().Before(f.notBefore) {
		return
	}
	if f.state.Checking == nil || f.state.Checking.ID != id {
		f.state.Checking = &kept.Try{Version: kept.Version{ID: id, Signed: signature.Time, Name: f.remote.Name}}
	}
	err = f.take(ctx, signature)
	f.state.Checking = nil // This is not deferred, as a panic must leave it standing.
	switch {
	case err == nil || ctx.Err() != nil:
	case errors.Is(err, errNotStarted):
		f.fail(id, err.Error(), true)
	case errors.As(err, new(config.Faults)):
		f.refuse(id, err)
		f.notBefore = time.Now().Add(never)
	default:
		// The upload may have been under way, or the download cut.
		f.refuse(id, err)
		f.notBefore = time.Now().Add(min(time.Duration(f.remote.Every)*(1<<min(f.misses, 10)-1), longestMiss))
		f.misses++
	}
	f.prune()
}

func (f *Follower) refuse(what string, cause error) {
	if reason := shortened(what + ": " + cause.Error()); reason != f.state.Refused {
		f.state.Refused = reason
		f.log.Error("the centre's configuration is refused; the present one runs on", "version", what, "error", cause)
	}
}

func shortened(reason string) string {
	return wire.Clip(strings.ReplaceAll(reason, "\n", "; "), maxReason)
}

// take fetches a version and puts it on trial.
func (f *Follower) take(ctx context.Context, signature *signed.Signature) error {
	if err := f.save(); err != nil {
		return err
	}
	version, err := f.download(ctx, signature)
	if err != nil {
		return err
	}
	next, err := f.remote.With(version)
	if err != nil {
		return err
	}
	try := &kept.Try{Version: *version, Busy: f.pulse.busy()}
	if earlier := f.state.Trial; earlier != nil {
		try.Reaching, try.Idle, try.Busy, try.Began = earlier.Reaching, earlier.Idle, earlier.Busy, earlier.Began
	} else {
		try.Reaching, try.Idle = f.survey(ctx)
		try.Began = time.Now()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// Only the last good version could show whether a sink is silent for the change or for an outage, so this one must reach it.
	_, changed := f.compareSinks(next)
	try.Changed = slices.DeleteFunc(changed, func(name string) bool { return !slices.Contains(try.Idle, name) })
	// The mark reaches the disk first, so that no rollback and no crash lets an older version in.
	f.state.Refused = ""
	if err := f.save(); err != nil {
		return err
	}
	before, earlier := f.running(), f.state.Trial
	if err := f.agent.Apply(version); err != nil {
		return fmt.Errorf("%w: %w", errNotStarted, err)
	}
	f.state.Trial, f.state.Checking = try, nil
	if err := f.save(); err != nil {
		f.state.Trial = earlier
		return errors.Join(err, f.agent.Apply(before))
	}
	f.beginTrial()
	f.log.Info("the centre's configuration is on trial", "version", version.String(), "must_reach", strings.Join(slices.Concat(try.Reaching, try.Changed), ", "))
	return nil
}

// download returns once the version is whole on disk. It fetches only what is not there yet.
func (f *Follower) download(ctx context.Context, signature *signed.Signature) (*kept.Version, error) {
	r, id := f.remote, signature.ID
	file, err := os.ReadFile(r.Folder.Signed(id))
	if err != nil || !signature.Verify(r.Key, file) {
		if file, err = fetchSigned(ctx, f.source(), r, signature); err != nil {
			return nil, err
		}
		if err := writeFile(r.Folder, r.Folder.Signed(id), file); err != nil {
			return nil, err
		}
	}
	manifest, err := config.ReadManifest(r.Name, file)
	if err != nil {
		return nil, err
	}
	if err := checkAddress(r, signature, manifest.Gateways); err != nil {
		return nil, err
	}
	// The good version is fetched again if its files were damaged.
	if good := f.state.Good; good == nil || good.ID != id || f.state.Trial != nil {
		marks, err := admit(f.state.Marks, signature, manifest.Replaces)
		if err != nil {
			return nil, err
		}
		f.state.Marks = marks
	}
	total := 0
	for _, name := range slices.Sorted(maps.Keys(manifest.Files)) {
		size, err := f.downloadFile(ctx, id, name, manifest.Files[name])
		if total += size; err != nil {
			return nil, err
		} else if total > kept.MaxTotal {
			return nil, config.Faults{{File: r.Name, Cause: fmt.Sprintf("its files take more than %v", option.Size(kept.MaxTotal))}}
		}
	}
	return &kept.Version{ID: id, Signed: signature.Time, Name: r.Name, Hash: signed.Hash(file)}, nil
}

func (f *Follower) downloadFile(ctx context.Context, id, name, hash string) (size int, err error) {
	folder := f.remote.Folder
	data, err := kept.Read(folder.File(id, name), hash)
	if err == nil {
		return len(data), nil
	}
	if running := f.running(); running != nil {
		data, err = kept.Read(folder.File(running.ID, name), hash)
	}
	if err != nil {
		if data, err = f.source().Fetch(ctx, name, kept.MaxFile); err != nil {
			return 0, err
		}
		if signed.Hash(data) != hash {
			return 0, fmt.Errorf("%s does not have the hash that %s gives: it is forged, incomplete, or was changed after signing", name, f.remote.Name)
		}
	}
	return len(data), writeFile(folder, folder.File(id, name), data)
}

// checkAddress keeps a server from handing one site's file to another. A file that names no gateway is for those that
// fetch it under the name with which it was signed.
func checkAddress(r *config.Remote, signature *signed.Signature, gateways []string) error {
	cause := ""
	switch {
	case len(gateways) > 0 && !pattern.MatchAny(gateways, r.Gateway):
		cause = fmt.Sprintf("it is for the gateway %.100s, and this is %s", strings.Join(gateways, ", "), r.Gateway)
	case len(gateways) == 0 && signature.File != r.Name:
		cause = fmt.Sprintf("it names no gateway, and was signed under the name %.100q", signature.File)
	default:
		return nil
	}
	return config.Faults{{File: r.Name, Cause: cause}}
}
