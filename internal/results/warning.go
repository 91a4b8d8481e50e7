package results

import (
	"fmt"
	"slices"
)

// Warning says why a figure may mislead.
type Warning struct {
	Code WarningCode `json:"code"`
	// Message has a line for each finding. Only a warning about files has several.
	Message string `json:"message"`
}

// Warningf words a warning. Its first sentence is the finding and its last the remedy. A terminal shows only those two,
// so they are short, and a user's text in them is quoted, or passed through human.Names. Those between them explain.
func Warningf(code WarningCode, format string, args ...any) Warning {
	return Warning{Code: code, Message: fmt.Sprintf(format, args...)}
}

// HasWarning reports whether one of the warnings has that code.
func HasWarning(warnings []Warning, code WarningCode) bool {
	return slices.ContainsFunc(warnings, func(w Warning) bool { return w.Code == code })
}

// WarningCode is a kind of warning. This file lists all that are given, and the manual has a row for each.
// A document that another release saved may hold others, which are kept as they are.
type WarningCode string

// About the load, and the client that made it.
const (
	WarningClientLimited         WarningCode = "client_limited"
	WarningCapBinding            WarningCode = "cap_binding"
	WarningConcurrencyNotReached WarningCode = "concurrency_not_reached"
	WarningRampUp                WarningCode = "ramp_up"
	WarningOpeningBurst          WarningCode = "opening_burst"
	WarningFewSamples            WarningCode = "few_samples"
	WarningLeftOut               WarningCode = "censored"
	WarningResent                WarningCode = "resent"
)

// About the server.
const (
	WarningWarmUpFailed      WarningCode = "warm_up_failed"
	WarningGeneratedAudio    WarningCode = "generated_audio"
	WarningUnknownAudio      WarningCode = "unknown_audio_length"
	WarningAnyModel          WarningCode = "any_model"
	WarningRenewalFailed     WarningCode = "renewal_failed"
	WarningRateLimited       WarningCode = "rate_limited"
	WarningBacklog           WarningCode = "backlog"
	WarningShedding          WarningCode = "shedding"
	WarningDrift             WarningCode = "drift"
	WarningFinalStall        WarningCode = "final_stall"
	WarningAbandonedNotFreed WarningCode = "abandoned_not_freed"
	WarningServerMismatch    WarningCode = "server_mismatch"
	WarningNoMetrics         WarningCode = "no_metrics"
	WarningGPUStale          WarningCode = "gpu_stale"
	WarningDisturbed         WarningCode = "disturbed"
	WarningNoServerProfile   WarningCode = "no_server_profile"
)

// About what the server made of the requests.
const (
	WarningBuffered        WarningCode = "buffered"
	WarningBlocks          WarningCode = "blocks"
	WarningNoITL           WarningCode = "no_itl"
	WarningPromptTruncated WarningCode = "prompt_truncated"
	WarningPromptLength    WarningCode = "prompt_length"
	WarningCacheHits       WarningCode = "cache_hits"
	WarningShortOutput     WarningCode = "short_output"
	WarningEmptyReplies    WarningCode = "empty_replies"
	WarningGarbled         WarningCode = "garbled_replies"
	WarningCannotRepeat    WarningCode = "cannot_repeat"
	WarningLimitIgnored    WarningCode = "limit_ignored"
	WarningCutByLimit      WarningCode = "cut_by_limit"
	WarningNoToolCalls     WarningCode = "no_tool_calls"
	WarningNoUsage         WarningCode = "no_usage"
)

// About a user's file.
const (
	WarningUnusedFields     WarningCode = "unused_fields"
	WarningToolCallsLeftOut WarningCode = "tool_calls_left_out"
	WarningNoRowModels      WarningCode = "no_row_models"
	WarningTimeUnitAssumed  WarningCode = "time_unit_assumed"
	WarningDoubtfulPrompts  WarningCode = "doubtful_prompts"
	WarningTraceLoad        WarningCode = "trace_load"
	WarningLongSession      WarningCode = "long_session"
	WarningRowsChanged      WarningCode = "rows_changed"
)

// About shards.
const (
	WarningShard     WarningCode = "shard"
	WarningPartial   WarningCode = "partial"
	WarningLateStart WarningCode = "late_start"
	WarningWarmUpCut WarningCode = "warm_up_cut"
)

// About a model of a server, and its predictions.
const (
	WarningPoorFit          WarningCode = "poor_fit"
	WarningUncheckedFit     WarningCode = "unchecked_fit"
	WarningFitFailures      WarningCode = "fit_saw_failures"
	WarningFitPauses        WarningCode = "fit_saw_pauses"
	WarningLevelSkipped     WarningCode = "level_skipped"
	WarningNoEstimate       WarningCode = "no_estimate"
	WarningExtrapolated     WarningCode = "extrapolated"
	WarningNotMeasured      WarningCode = "not_measured"
	WarningEstimatedLengths WarningCode = "estimated_lengths"
)

// About a profile.
const (
	WarningUnattributed   WarningCode = "unattributed"
	WarningHighOverhead   WarningCode = "high_overhead"
	WarningNoisy          WarningCode = "noisy"
	WarningCPUContended   WarningCode = "cpu_contended"
	WarningNoWarmUp       WarningCode = "no_warmup"
	WarningSynchronized   WarningCode = "synchronized"
	WarningHostTime       WarningCode = "host_time"
	WarningNoGPU          WarningCode = "no_gpu"
	WarningCUDAGraphs     WarningCode = "cuda_graphs"
	WarningCoarse         WarningCode = "coarse"
	WarningNoModules      WarningCode = "no_modules"
	WarningNoLaunch       WarningCode = "no_launch"
	WarningNoSteps        WarningCode = "no_steps"
	WarningNoCache        WarningCode = "no_cache"
	WarningRecurrentState WarningCode = "recurrent_state"
)
