# yaml-language-server: $schema=../workflow.schema.json
# Try it: rowcall run top-stations
description: Report on each of the stations where the most bike trips start

inputs:
  top: {type: integer, min: 1, default: 3}

variables:
  report: {type: list, value: []}

steps:
  - id: busiest
    sql: {connection: bikes, rule: busiest-stations}

  - id: stations
    loop:
      rows: "{{busiest--rows}}"
      as: station
      steps:
        - id: one
          run:
            workflow: station-report
            with: {station-name: "{{station.name}}"}
        - set:
            report: "{{report + [one--summary]}}"

outputs:
  report: "{{report}}"
