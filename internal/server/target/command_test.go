package target

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheSecretsOfACommandAreHidden(t *testing.T) {
	const kept = "vllm serve Qwen/Qwen3-8B --max-num-batched-tokens 8192 --max-total-tokens=20000 --tokenizer gpt2 --tokenizer-mode auto " +
		"--api-key-file /run/key --cache-type-k q8_0 -m Meta-Llama-3-8B-Instruct.Q4_K_M.gguf --port {port}"
	shown, secrets := RedactWords(strings.Fields("HF_TOKEN=first-one OLLAMA_HOST=127.0.0.1:9 " + kept + " --api-key second third== --hf-token=fourth --endpoint http://me:fifth@host"))
	assert.Equal(t, "HF_TOKEN=REDACTED OLLAMA_HOST=127.0.0.1:9 "+kept+" --api-key REDACTED REDACTED --hf-token=REDACTED --endpoint http://REDACTED@host", strings.Join(shown, " "))
	assert.Equal(t, "keys: ['REDACTED', 'REDACTED']", ScrubLog("keys: ['second', 'third==']", secrets))
}
