package bins

import "time"

// Series keeps a value per request, in due order and in bounded memory.
// Neighbours in a queue wait alike, so n requests say less than n independent
// ones would; a series measures how much less. The zero value is ready to use.
type Series struct {
	line  Line[seriesBin, *seriesBin]
	total seriesBin
}

type seriesBin struct{ n, sum, squares float64 }

func (b *seriesBin) Merge(o *seriesBin) {
	b.n += o.n
	b.sum += o.sum
	b.squares += o.squares
}

// Add records the value of a request that was due so long after the level began.
func (s *Series) Add(offset time.Duration, value float64) {
	one := seriesBin{1, value, value * value}
	s.line.At(offset).Merge(&one)
	s.total.Merge(&one)
}

// Variance returns the variance of single values, and their long-run variance:
// n times the variance of their mean. The two are equal for independent values.
//
// This is the method of batch means (Schmeiser, 1982). It assumes that the series is stationary, and
// that its swings are shorter than a batch. Longer ones make the long-run variance too low.
func (s *Series) Variance() (single, longRun float64) {
	n := s.total.n
	if n < 2 {
		return 0, 0
	}
	mean := s.total.sum / n
	single = max(0, s.total.squares/n-mean*mean)

	// Few, long batches catch slow swings, which matter most in a queue.
	const fewestBatches, mostBatches, samplesInBatch = 8, 20, 30
	target := min(max(n/samplesInBatch, fewestBatches), mostBatches)
	var batch seriesBin
	var seen, batches, squares float64
	for i := range s.line.All {
		batch.Merge(&s.line.All[i])
		seen += s.line.All[i].n
		if batch.n > 0 && (seen >= (batches+1)*n/target || seen == n) {
			residual := batch.sum - batch.n*mean
			squares += residual * residual
			batches++
			batch = seriesBin{}
		}
	}
	if batches < 2 {
		return single, single * n // all were due at once, and may be one observation
	}
	return single, squares / n * batches / (batches - 1)
}

// Part sums up a stretch of a series.
type Part struct{ Count, Mean, Variance float64 }

// Parts cuts the values between two offsets into n stretches of about equal count.
// It returns nil if there are too few values for that.
func (s *Series) Parts(n int, from, to time.Duration) []Part {
	if s.total.n == 0 {
		return nil
	}
	index := func(offset time.Duration) int { return min(max(0, int(offset/s.line.Width)), len(s.line.All)) }
	within := s.line.All[index(from):max(index(from), index(to+s.line.Width))]
	var total float64
	for _, b := range within {
		total += b.n
	}
	var parts []Part
	var part seriesBin
	var seen float64
	for i := range within {
		part.Merge(&within[i])
		seen += within[i].n
		if part.n > 0 && seen*float64(n) >= float64(len(parts)+1)*total {
			mean := part.sum / part.n
			parts = append(parts, Part{part.n, mean, max(0, part.squares/part.n-mean*mean)})
			part = seriesBin{}
		}
	}
	if len(parts) < n {
		return nil
	}
	return parts
}
