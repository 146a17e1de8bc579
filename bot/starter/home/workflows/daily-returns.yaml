# yaml-language-server: $schema=../workflow.schema.json
# Try it: rowcall run daily-returns. Its report appears in files/reports/.
description: Refund the returns that the warehouse has received, and deliver a report

steps:
  - id: list
    fetch: {connection: warehouse, path: incoming/returns.csv}

  - id: received
    filter:
      rows: "{{list--file}}"
      where: state == 'received'

  # `refund` refuses an order that it has refunded, so running this twice pays nobody twice.
  - id: refunds
    for-each: {rows: "{{received--rows}}", workflow: refund}

  - id: report
    export:
      rows: "{{refunds--successful-runs-data-table-id}}"
      connection: warehouse
      path: "reports/refunds-{{run.date}}-{{run.id}}.xlsx"

outputs:
  refunded: "{{refunds--successful-runs}}"
  report: "{{report--file}}"
