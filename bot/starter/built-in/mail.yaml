description: Send each person a mail
private: true
inputs:
  recipient: {type: email, description: The column with each person's address}
  subject: {type: template, description: The subject line}
  text: {type: template, description: "The mail, such as: Dear {{first-name}}"}
steps:
  - id: send
    email: {connection: SMTP, to: "{{recipient}}", subject: "{{subject}}", text: "{{text}}"}
