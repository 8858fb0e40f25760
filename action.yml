name: okstra review
description: Have several coding agents review a pull request, and post what they confirm.

inputs:
  pr:
    description: The number of the pull request.
    default: ${{ github.event.pull_request.number }}
  workers:
    description: The providers, such as claude,codex. By default, every agent CLI that can log in.
    default: ""
  fail-on:
    description: Fail on a finding this severe or worse (critical, high, medium or low).
    default: ""
  budget-usd:
    description: Stop the agents once this much is spent.
    default: ""
  post:
    description: Whether to post the review to the pull request (true or false).
    default: "true"
  arguments:
    description: More arguments for `okstra review`, one on each line, such as `--lang de`.
    default: ""
  github-token:
    description: A token that may write to pull requests. No worker is given it.
    default: ${{ github.token }}

outputs:
  run-id:
    description: The id of the review's run.
    value: ${{ steps.review.outputs.run-id }}
  report:
    description: The path of the report's data file. Its Markdown, HTML and SARIF lie beside it.
    value: ${{ steps.review.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install okstra
      shell: bash
      # Without -I, Python would import from the checkout, which may be a stranger's code.
      run: |
        python3 -I -m venv "$RUNNER_TEMP/okstra"
        "$RUNNER_TEMP/okstra/bin/pip" install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "${GITHUB_ACTION_PATH}[analyzers]"

    - name: Review
      id: review
      shell: bash
      # An input that was written into the script itself would be run as shell code.
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        INPUT_PR: ${{ inputs.pr }}
        INPUT_WORKERS: ${{ inputs.workers }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_BUDGET_USD: ${{ inputs.budget-usd }}
        INPUT_POST: ${{ inputs.post }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
      run: |
        refuse() { echo "::error::$1"; exit 2; }
        [[ $INPUT_PR ]] || refuse "This event has no pull request, so give the input pr."
        flags=(--json "--pr=$INPUT_PR")
        case $INPUT_POST in
          true) flags+=(--post) ;;
          false) ;;
          *) refuse "The input post must be true or false." ;;
        esac
        [[ -z $INPUT_WORKERS ]] || flags+=("--workers=$INPUT_WORKERS")
        [[ -z $INPUT_FAIL_ON ]] || flags+=("--fail-on=$INPUT_FAIL_ON")
        [[ -z $INPUT_BUDGET_USD ]] || flags+=("--budget-usd=$INPUT_BUDGET_USD")
        while read -r argument; do
          if [[ $argument =~ ^(--[a-z-]+)[[:space:]]+(.+) ]]; then
            argument=${BASH_REMATCH[1]}=${BASH_REMATCH[2]}
          fi
          [[ -z $argument ]] || flags+=("$argument")
        done <<< "${INPUT_ARGUMENTS//$'\r'/}"

        # The runner would obey a line such as "::error::" in what a worker has written.
        exec 2>&1
        bin=$RUNNER_TEMP/okstra/bin
        pause=$("$bin/python" -I -c "import secrets; print(secrets.token_hex())")
        echo "::stop-commands::$pause"
        code=0
        "$bin/okstra" review "${flags[@]}" > "$RUNNER_TEMP/okstra.json" || code=$?
        field() {
          "$bin/python" -I -c "import json, sys; print(json.load(sys.stdin).get(sys.argv[1]) or '')" \
            "$1" < "$RUNNER_TEMP/okstra.json"
        }
        if ! run=$(field runId 2> /dev/null); then
          echo "::$pause::"
          refuse "okstra ended with code $code and gave no result. See the log above, and try again."
        fi
        report=$(field reportDataPath)
        [[ -z $report ]] || cat "${report%.data.json}.md"
        field message
        echo "::$pause::"
        printf 'run-id=%s\nreport=%s\n' "$run" "$report" >> "$GITHUB_OUTPUT"
        exit "$code"
