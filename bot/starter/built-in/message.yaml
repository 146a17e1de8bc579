description: Send each person a Slack DM
private: true
inputs:
  recipient: {type: user, description: The column with each person's address}
  text: {type: template, description: "The message, such as: Hi {{first-name}}"}
steps:
  - id: send
    slack: {to: "{{recipient}}", text: "{{text}}"}
