# yaml-language-server: $schema=../workflow.schema.json
# Fill in [connections.mail] in rowcall.toml, and move this file to workflows/.
# Then try it, sending nothing: rowcall run mail-merge examples/customers.csv --dry-run
description: Tell each customer that their refund is on its way

inputs:
  email: email
  amount: {type: decimal, scale: 2, min: 0.01}

# An order gets one mail, however often its row is uploaded within a week.
batch: {key: order}

steps:
  - id: mail
    email:
      connection: mail
      to: "{{customer}} <{{email}}>"
      subject: Your refund for order {{order}}
      html: |
        <p>Dear {{customer}},</p>
        <p>We have refunded <b>{{amount | money('USD')}}</b> for order {{order}}.</p>
