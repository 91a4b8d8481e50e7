package diagnose

import (
	"github.com/loadtest/loadtest/internal/base/human"
	"github.com/loadtest/loadtest/internal/results"
)

func shardOnly(m *results.Method, _ level) results.Warning {
	if m.Shard == nil || m.Whole() {
		return none
	}
	return results.Warningf(results.WarningShard, "This is shard %d of %d. "+
		"The load named is the total, but counts and rates are of this share alone. Run loadtest merge for the whole.",
		m.Shard.Index, m.Shard.Count)
}

func partial(m *results.Method, _ level) results.Warning {
	if m.Merged == nil || m.Whole() {
		return none
	}
	missing, cut := m.Merged.Missing, m.Merged.Interrupted
	lacks := human.When(len(missing) > 0, "%s", human.Numbered("shard", missing)) +
		human.When(len(missing) > 0 && len(cut) > 0, " and ") +
		human.When(len(cut) > 0, "the end of %s", human.Numbered("shard", cut))
	return results.Warningf(results.WarningPartial, "This run lacks %s of %d. "+
		"Counts and rates are too low, and the server may have had less load than is named. "+
		"Merge again with every shard.", lacks, m.Merged.Count)
}

func lateStart(m *results.Method, l level) results.Warning {
	if l.Late == 0 {
		return none
	}
	who, effect := "This run", "Its users were absent until then."
	if m.Merged != nil {
		who = "Load from " + human.Numbered("shard", m.Merged.Late)
	} else if m.Shard != nil {
		who = "This shard"
	}
	if l.Load.Mode == results.Open {
		effect = "Arrivals due before then count as unsent, and so as misses."
	}
	return results.Warningf(results.WarningLateStart,
		"%s started %s late. %s The clocks may differ. Delay --start-at.",
		who, human.When(m.Merged != nil, "up to ")+human.Ms(l.Late.Ms()), effect)
}

func warmUpCut(m *results.Method, l level) results.Warning {
	return warnIf(m.WarmUpCut && l.Start == 0, results.WarningWarmUpCut, "The warm-up had not ended. "+
		"So the first requests may have met a cold or busy server. Give a later --start-at.")
}
