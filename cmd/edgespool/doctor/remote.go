package doctor

import (
	"context"

	"github.com/edgespool/edgespool/agent/remote"
)

func (site *Site) checkRemote(ctx context.Context, out *report) {
	r := site.Config.Remote
	out.noteResult(site.askSource(ctx))
	stored := r.Stored()
	switch {
	case r.Unusable != nil:
		out.note(Fault, "see the faults with: edgespool check", "the part from the centre that is kept cannot be used with the local file")
	case r.Lacks != "":
		out.note(Warning, "sign a file that has them with: edgespool sign", "the configuration has no %s yet, so nothing is acknowledged", r.Lacks)
	default:
		out.note(OK, "", "the configuration in use is %s", stored.Config())
	}
	if stored.Refused != "" {
		out.note(Warning, "correct the file at the centre, and sign it again", "refused %s", stored.Refused)
	}
}

func (site *Site) askSource(ctx context.Context) (proved string, err error) {
	r := site.Config.Remote
	if r.Source != nil {
		web := remote.NewWeb(r)
		defer web.Close()
		return remote.Check(ctx, web, r)
	}
	opened, err := openSink(site.Config.Sink(r.Sink))
	if err != nil {
		return "", err
	}
	defer opened.Close()
	return remote.Check(ctx, opened.Traits().Files, r)
}
