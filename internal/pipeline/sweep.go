package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/loadtest/loadtest/internal/analysis/judge"
	"github.com/loadtest/loadtest/internal/base/disk"
	"github.com/loadtest/loadtest/internal/base/exit"
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/live"
	"github.com/loadtest/loadtest/internal/report/text"
	"github.com/loadtest/loadtest/internal/results"
	"github.com/loadtest/loadtest/internal/results/store"
	"github.com/loadtest/loadtest/internal/scenario"
)

// SweepJob is a sweep to run. The scenario of its Job is what all variants share.
type SweepJob struct {
	Job
	Sweep *scenario.Sweep
	// Variant makes the scenario of one, with those flags set.
	Variant func(flags []scenario.Setting) (*scenario.Scenario, error)
	// Check is called once every variant has been made, and finds what is wrong with them together.
	Check func() error
	// ID is the same for any command that may resume this one.
	ID     string
	Resume bool
	// Budget is the time for each search, if the variants are ranked by capacity.
	Budget time.Duration

	doc *results.Sweep
	// variants are those that this command names. The document also has those that only an earlier one did.
	variants []*variant
	dir      string
	// sent says that some variant has been measured, so that a server that they share has seen a file's prompts.
	sent bool
}

// RunSweep checks every variant, runs them in turn, and ranks and shows them. It returns nil if none was begun.
func RunSweep(ctx context.Context, j *SweepJob) (*results.Sweep, error) {
	if err := j.prepare(ctx); err != nil {
		return nil, cmp.Or(ctx.Err(), exit.With(exit.Usage, err))
	}
	if j.Output.DryRun {
		err := j.resume(ctx)
		if err == nil {
			_, err = fmt.Fprint(j.Output.Stdout, j.plan(j.turns(), true))
		}
		return nil, err
	}
	if err := j.Output.Check(j.Scenario.Label); err != nil {
		return nil, err
	}
	stopServing, err := j.Output.servePrometheus()
	if err != nil {
		return nil, err
	}
	defer stopServing()
	folder, err := j.claim(ctx)
	if err != nil {
		return nil, err
	}
	defer folder.Release()

	turns := j.turns()
	j.tell("%s", j.plan(turns, false))
	err = j.runAll(ctx, turns)
	j.Measured()
	j.doc.Interrupted = err != nil
	return j.doc, errors.Join(err, j.conclude())
}

func (j *SweepJob) tell(format string, args ...any) {
	if j.Env.Tell != nil {
		j.Env.Tell(fmt.Sprintf(format, args...))
	}
}

// prepare starts no server, and writes nothing.
func (j *SweepJob) prepare(ctx context.Context) error {
	base := j.Scenario
	base.Conceal(j.Env.Gate, j.Env.Getenv)
	switch {
	case base.NoSave:
		return errors.New("a sweep is ranked from its saved runs; leave out --no-save")
	case j.Output.Wants("hdr-log"):
		return errors.New("--hdr-log holds one run, and a sweep makes several; export each with loadtest report")
	}
	all, err := j.Sweep.Variants()
	if err != nil {
		return err
	}
	priced := func(v scenario.Variant) bool { return v.CostPerHour > 0 }
	byCost := slices.ContainsFunc(all, priced)
	j.doc = &results.Sweep{
		Kind: "sweep", Format: results.Format, Label: base.Label, ID: j.ID, Version: j.Env.Version,
		StartedAt: time.Now().UTC(), Interrupted: true, Variants: make([]results.Variant, len(all)),
	}
	for i, from := range all {
		if byCost {
			from.CostPerHour = cmp.Or(from.CostPerHour, base.CostPerHour)
		}
		v, err := j.newVariant(from)
		switch {
		case err != nil:
			return err
		case byCost && !priced(from):
			return fmt.Errorf("the variant %s has no cost-per-hour, and others have; give each its own", v.Name)
		case slices.ContainsFunc(j.variants, func(other *variant) bool { return other.folder == v.folder }):
			return fmt.Errorf("two variants are both %s; give each a name of its own, or use --repeat", v.Name)
		}
		j.doc.Variants[i], v.Variant = *v.Variant, &j.doc.Variants[i]
		j.variants = append(j.variants, v)
	}
	if err := j.Check(); err != nil {
		return err
	}
	j.doc.Command = human.Command(j.Env.Gate.Command(j.Env.Command)) // only now is it known which values are secrets
	// A fault in a file must not wait for a server to load.
	quiet := j.Env
	quiet.Tell = nil
	if _, err := live.Preview(ctx, j.variants[0].at("1"), quiet); err != nil {
		return err
	}
	j.chooseDir()
	return nil
}

// A turn is one run of one variant.
type turn struct {
	*variant
	round int
}

func (v *variant) lost() bool {
	return v.Outcome != results.VariantOK && v.Outcome != results.VariantPending
}

// finished reads a round's run, if it ran to its end.
func (j *SweepJob) finished(v *results.Variant, round int) *store.Saved {
	if saved, err := store.Read(j.runDir(filepath.Base(v.Run), round)); err == nil && !saved.Interrupted {
		return saved
	}
	return nil
}

// turns lists what is left to do.
// Every other round goes backwards, so that a machine that slows with time favours none.
func (j *SweepJob) turns() (turns []turn) {
	order := slices.Clone(j.variants)
	for round := 1; round <= max(1, j.Scenario.Repeat); round++ {
		for _, v := range order {
			if !v.lost() && (v.Outcome == results.VariantPending || j.finished(v.Variant, round) == nil) {
				turns = append(turns, turn{v, round})
			}
		}
		slices.Reverse(order)
	}
	return turns
}

func (j *SweepJob) runAll(ctx context.Context, turns []turn) error {
	began := time.Now()
	for i, t := range turns {
		if t.lost() {
			continue
		}
		var left string
		if i > 0 {
			left = ", about " + roughly(time.Since(began)/time.Duration(i)*time.Duration(len(turns)-i)) + " left"
		}
		j.tell("[%d of %d%s] %s", i+1, len(turns), left, t.Name)
		if err := setAside(j.runDir(t.folder, t.round)); err != nil {
			return err
		}
		if err := j.run(ctx, t.variant, t.round); err != nil {
			return err
		}
		if t.lost() {
			j.tell("%s: %s", t.Outcome, t.Error)
		}
		if err := j.save(); err != nil {
			return err
		}
	}
	return nil
}

// conclude ranks what there is, and writes every output, even if one of them fails.
func (j *SweepJob) conclude() error {
	var all []*store.Saved
	runs := make([][]*results.Run, len(j.doc.Variants))
	for i, v := range j.doc.Variants {
		for round := 1; round <= max(1, j.Scenario.Repeat); round++ {
			saved := j.finished(&v, round)
			if saved != nil && v.Outcome == results.VariantOK {
				all, runs[i] = append(all, saved), append(runs[i], saved.Run)
			}
		}
	}
	judge.Sweep(j.doc, runs)
	out := j.Output
	out.sweep, out.sketches = j.doc, nil
	errs := []error{j.save()}
	if all != nil {
		var err error
		out.sketches, err = out.sketchesOf(all)
		if err == nil {
			page := filepath.Join(j.dir, store.PageFile)
			err = disk.Replace(page, func(w io.Writer) error { return out.writeHTML(w, all) })
		}
		errs = append(append(errs, err), out.export(all)...)
	}
	if out.json {
		errs = append(errs, results.Encode(out.Stdout, j.doc))
	} else if out.PrintsTable() {
		errs = append(errs, text.Sweep(out.Stdout, j.doc, Documents(all), j.dir, out.markdown))
	}
	return errors.Join(errs...)
}
