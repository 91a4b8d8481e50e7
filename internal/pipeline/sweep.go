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
	"github.com/loadtest/loadtest/internal/experiment/tune"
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
	// Budget is the time for each variant, if they are ranked by capacity. RunSweep chooses it if it is 0.
	Budget time.Duration

	doc  *results.Sweep
	grid *scenario.Grid
	// variants are those that this command names, or of a search those that it has made so far.
	// The document also has those that only an earlier command did.
	variants []*variant
	dir      string
	// saved has the finished runs that have been read, by their folders.
	saved map[string]*store.Saved
	// began is when this command did, and deadline when its measuring must end. That is zero without a total budget.
	began, deadline time.Time
	// spentBefore is the time of the commands that this one resumes.
	spentBefore, slowestStart, slowestWarmUp time.Duration
	// sent says that some variant has been measured, so that a server that they share has seen a file's prompts.
	sent bool
}

// RunSweep checks every variant, runs them in turn, and ranks and shows them. It returns nil if none was begun.
func RunSweep(ctx context.Context, j *SweepJob) (*results.Sweep, error) {
	j.began, j.saved = time.Now(), map[string]*store.Saved{}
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
	err = j.withinBudget(ctx, func(ctx context.Context) error {
		if j.doc.Search != nil {
			return j.search(ctx)
		}
		return j.runAll(ctx, turns)
	})
	j.Measured()
	j.doc.Interrupted = err != nil
	return j.doc, errors.Join(err, j.conclude())
}

// reserve is the end of a total budget. Half is for stopping the last server, and half for the reports.
func (j *SweepJob) reserve() time.Duration {
	total := j.Sweep.TotalBudget
	return min(total/100+2*time.Second, total/5)
}

// withinBudget cuts the measuring off when the total budget is spent, which is no error.
func (j *SweepJob) withinBudget(ctx context.Context, measure func(context.Context) error) error {
	if j.Sweep.TotalBudget == 0 {
		return measure(ctx)
	}
	j.deadline = j.began.Add(j.Sweep.TotalBudget - j.spentBefore - j.reserve())
	within, cancel := context.WithDeadline(ctx, j.deadline)
	defer cancel()
	err := measure(within)
	if errors.Is(err, context.DeadlineExceeded) && within.Err() != nil {
		return ctx.Err()
	}
	return err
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
	var err error
	j.grid, err = j.Sweep.Grid()
	if err != nil {
		return err
	}
	j.doc = &results.Sweep{
		Kind: "sweep", Format: results.Format, Label: base.Label, ID: j.ID, Version: j.Env.Version,
		StartedAt: time.Now().UTC(), Interrupted: true, Budget: j.Sweep.TotalBudget.Seconds(),
	}
	if err := j.makeVariants(); err != nil {
		return err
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

// makeVariants makes all, or for a search enough to check every value.
func (j *SweepJob) makeVariants() error {
	j.concealValues()
	addAll := func(points []scenario.Point) (err error) {
		j.variants, j.doc.Variants = nil, nil
		for i := 0; err == nil && i < len(points); i++ {
			_, err = j.add(points[i])
		}
		return err
	}
	if err := addAll(j.someWithEachValue()); err != nil {
		return err
	}
	const mostListed = 1000
	size, total, noSearch := j.grid.Size(), j.Sweep.TotalBudget, j.whyNoSearch()
	j.chooseBudget()
	least, _, _ := j.duration(j.variants[0])
	switch {
	case total > 0 && least > total-j.reserve():
		return fmt.Errorf("--total-budget is too short for even one variant, whose load lasts %s; "+
			"raise it, or shorten the load with --duration", roughly(least))
	case noSearch == "":
		j.doc.Search = &results.Search{Method: tune.Method, Combinations: size}
		return nil
	case size > mostListed:
		return fmt.Errorf("%s combinations are too many to try in turn; %s", human.Count(size), noSearch)
	}
	if err := addAll(slices.Collect(j.grid.Points(nil))); err != nil {
		return err
	}
	least = 0
	for _, v := range j.variants {
		each, _, _ := j.duration(v)
		least += each * time.Duration(max(1, j.Scenario.Repeat))
	}
	if total > 0 && least > total {
		return fmt.Errorf("the variants take at least %s, which is over --total-budget, and %s",
			roughly(least), noSearch)
	}
	return nil
}

// chooseBudget shortens the search for each capacity, where a total budget would otherwise allow few launches.
func (j *SweepJob) chooseBudget() {
	const usual, least, again = 3 * time.Minute, 10 * time.Second, 7
	each := usual
	if total := j.Sweep.TotalBudget; total > 0 {
		launches := min(j.grid.Size()+again, usualLaunches)
		if j.whyNoSearch() != "" {
			launches = j.grid.Size() * max(1, j.Scenario.Repeat)
		}
		const forMeasuring = 0.75 // the rest is for starting servers
		each = min(max(time.Duration(forMeasuring*float64(total))/time.Duration(launches), least), usual)
	}
	j.Budget = cmp.Or(j.Budget, each.Round(time.Second))
}

// add makes the variant of a point, and lists it. If its values do not go together, it comes with the error.
func (j *SweepJob) add(p scenario.Point) (*variant, error) {
	from := j.grid.Variant(p)
	byCost := slices.ContainsFunc(j.Sweep.Listed, func(v scenario.Variant) bool { return v.CostPerHour > 0 })
	if byCost {
		from.CostPerHour = cmp.Or(from.CostPerHour, j.Scenario.CostPerHour)
	}
	v, err := j.newVariant(from)
	switch {
	case v == nil:
		return nil, err
	case byCost && from.CostPerHour == 0:
		return nil, fmt.Errorf("the variant %s has no cost-per-hour, and others have; give each its own", v.Name)
	case slices.ContainsFunc(j.variants, func(other *variant) bool { return other.folder == v.folder }):
		return nil, fmt.Errorf("two variants are both %s; give each a name of its own, or use --repeat", v.Name)
	}
	v.point, v.place = p, len(j.doc.Variants)
	j.variants, j.doc.Variants = append(j.variants, v), append(j.doc.Variants, *v.Variant)
	j.link()
	return v, err
}

// link points each variant at its entry in the document, after those have moved.
func (j *SweepJob) link() {
	for _, v := range j.variants {
		v.Variant = &j.doc.Variants[v.place]
	}
}

// A turn is one run of one variant.
type turn struct {
	*variant
	round int
}

func (v *variant) pending() bool { return v.Outcome == results.VariantPending }

func (v *variant) lost() bool { return v.Outcome != results.VariantOK && !v.pending() }

// finished reads a round's run, if it ran to its end.
func (j *SweepJob) finished(v *results.Variant, round int) *store.Saved {
	dir := j.runDir(filepath.Base(v.Run), round)
	if j.saved[dir] == nil {
		if saved, err := store.Read(dir); err == nil && !saved.Interrupted {
			j.saved[dir] = saved
		}
	}
	return j.saved[dir]
}

// runsOf lists the finished runs of a variant that was measured.
func (j *SweepJob) runsOf(v *results.Variant) (runs []*store.Saved) {
	for round := 1; v.Outcome == results.VariantOK; round++ {
		saved := j.finished(v, round)
		if round > max(1, j.Scenario.Repeat) && (saved == nil || j.doc.Search == nil) {
			break
		} else if saved != nil {
			runs = append(runs, saved)
		}
	}
	return runs
}

// turns lists what is left to do.
// Every other round goes backwards, so that a machine that slows with time favours none.
func (j *SweepJob) turns() (turns []turn) {
	order := slices.Clone(j.variants)
	for round := 1; round <= max(1, j.Scenario.Repeat); round++ {
		for _, v := range order {
			if !v.lost() && (v.pending() || j.finished(v.Variant, round) == nil) {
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
		if err := j.take(ctx, t, allowance{toStart: usualLaunchTimeout}); err != nil {
			return err
		}
		if err := j.save(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (j *SweepJob) take(ctx context.Context, t turn, allowed allowance) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	dir, began := j.runDir(t.folder, t.round), time.Now()
	delete(j.saved, dir)
	if err := setAside(dir); err != nil {
		return err
	}
	if err := j.run(ctx, t.variant, t.round, allowed); err != nil {
		return err
	}
	t.Took = time.Since(began).Round(time.Millisecond).Seconds()
	return nil
}

// rank has the judge rank what there is, and returns all the runs that it saw.
func (j *SweepJob) rank() (all []*store.Saved) {
	runs := make([][]*results.Run, len(j.doc.Variants))
	for i := range j.doc.Variants {
		v := &j.doc.Variants[i]
		saved := j.runsOf(v)
		all, runs[i], v.Runs = append(all, saved...), Documents(saved), 0
		if j.doc.Search != nil {
			v.Runs = len(saved)
		}
	}
	j.noteSpent()
	judge.Sweep(j.doc, runs)
	return all
}

func (j *SweepJob) noteSpent() {
	j.doc.Spent = (j.spentBefore + time.Since(j.began)).Round(time.Millisecond).Seconds()
}

// conclude ranks what there is, and writes every output, even if one of them fails.
func (j *SweepJob) conclude() error {
	if j.doc.Search != nil {
		j.concludeSearch()
	}
	all := j.rank()
	out := j.Output
	out.sweep, out.sketches = j.doc, nil
	errs := []error{j.save()}
	if all != nil {
		var err error
		out.charted, err = out.sketchesOf(charted(j.doc, j.runsOf))
		if err == nil {
			page := filepath.Join(j.dir, store.PageFile)
			err = disk.Replace(page, func(w io.Writer) error { return out.writeHTML(w, j.dir, all) })
		}
		errs = append(append(errs, err), out.export(all)...)
	}
	text.SweepWarnings(out.Stderr, Documents(all), out.style)
	if out.json {
		errs = append(errs, results.Encode(out.Stdout, j.doc))
	} else if out.PrintsTable() {
		errs = append(errs, text.Sweep(out.Stdout, j.doc, Documents(all), j.dir, out.style))
	}
	return errors.Join(errs...)
}
