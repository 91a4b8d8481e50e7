package mock

// FourSlots serves 80 one-token requests a second.
const FourSlots = "slots=4,overhead=0,step=50ms,per-sequence=0,prefill=0,jitter=0,cache-tokens=0,timings=false"

const Slow = "slots=4,step=40ms,per-sequence=10ms,prefill=1ms,overhead=10ms,context=4096"

const TenMs = "overhead=0,step=10ms,per-sequence=0,prefill=0,jitter=0"

const CitySchema = `{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`

const SearchTool = `[{"name":"search","parameters":{"type":"object","properties":{"q":{"type":"string"}},` +
	`"required":["q"]}}]`

// OneSlot is a one-slot server that takes 100 ms for a request of one token.
const OneSlot = "slots=1,overhead=0,step=100ms,prefill=0,jitter=0,cache-tokens=0,timings=false"
