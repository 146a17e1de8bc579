# yaml-language-server: $schema=../workflow.schema.json
# top-stations calls this one. Try it alone: rowcall run station-report station-name="Old Harbour"
description: List the bikes whose trips ended at one station

inputs:
  station-name: text

steps:
  - id: bikes
    sql:
      connection: bikes
      query: |
        SELECT bike, count(*) AS trips FROM trips WHERE end_station = {{station-name}}
        GROUP BY bike ORDER BY trips DESC, bike

  - if: bikes--count == 0
    end: {failure: "No trip ended at {{station-name}}"}

outputs:
  bikes: "{{bikes--rows}}"
  summary: "{{station-name}}: {{bikes--count}} bikes arrived, most often bike {{bikes--row.bike}} ({{bikes--row.trips}} trips)"
