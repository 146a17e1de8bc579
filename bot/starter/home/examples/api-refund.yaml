# yaml-language-server: $schema=../workflow.schema.json
# Fill in [connections.payments] in rowcall.toml, and move this file to workflows/.
# Then try it, sending nothing: rowcall run api-refund examples/customers.csv --dry-run
description: Refund each order through the payment provider's API

inputs:
  order: text
  amount: {type: decimal, scale: 2, min: 0.01}

# An order is refunded once, however often its row is uploaded within 90 days.
batch: {key: order, remember: 90d}

steps:
  # The connection's idempotency-header makes a lost reply safe: the request goes again with the same key.
  - id: refund
    http:
      connection: payments
      method: POST
      path: /refunds
      json: {order: "{{order}}", amount: "{{amount}}"}
    expect: refund--json.status != 'declined'

outputs:
  refund-id: "{{refund--json.id}}"
