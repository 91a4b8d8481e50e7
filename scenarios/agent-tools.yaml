description: Agents that call real tools, timed by the whole task
concurrency: 4
duration: 2m
turns: 4..8
think-time: 500ms # the tool runs
prefix-tokens: 600 # the instructions
prompt-tokens: 50..250 # the task, and then each tool's result
output-tokens: 100
# Random words give a model no reason to call a tool, so it is made to.
tool-choice: required
tools:
  - name: search
    description: Search the documents, and return the best passages.
    parameters:
      type: object
      properties:
        query: {type: string, maxLength: 80}
      required: [query]
      additionalProperties: false
  - name: read_page
    description: Return one page of a document.
    parameters:
      type: object
      properties:
        document: {type: string, maxLength: 40}
        page: {type: integer, minimum: 1, maximum: 999}
      required: [document, page]
      additionalProperties: false
slo:
  - task<30s@p95
  - errors<1%
