# yaml-language-server: $schema=../workflow.schema.json
# Try it: rowcall run refund refunds.xlsx
description: Refund an order, if it was paid and has not been refunded yet

# Each input comes from the column of that name. Every row is checked before any of them runs.
inputs:
  order: text
  amount: {type: decimal, scale: 2, min: 0.01}

steps:
  - id: find
    effect: read
    sql:
      connection: shop
      query: |
        SELECT paid, refunded_on FROM orders LEFT JOIN refunds ON order_id = id WHERE id = {{order}}

  - if: find--count == 0
    end: {failure: "The shop has no order {{order}}"}

  - if: find--row.refunded_on is not none
    end: {failure: "{{order}} was already refunded on {{find--row.refunded_on}}"}

  - if: amount > find--row.paid
    end: {failure: "{{amount | money('USD')}} is more than the {{find--row.paid | money('USD')}} that was paid"}

  - id: refund
    sql:
      connection: shop
      query: INSERT INTO refunds (order_id, amount) VALUES ({{order}}, {{amount}}) RETURNING number

# These become columns of the results workbook.
outputs:
  refund-number: "{{refund--value}}"
