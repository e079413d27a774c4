fsm:
  name: chat
  initialState: listen
  context:
    said:  { type: string }
    reply: { type: string, default: Hello }
  agents:
    assistant: { history: 19, guidance: minimal }
  states:
    listen:
      description: "{{ context.reply }}"
      requires: [{ name: said, from: caller }]
      transitions: [{ toState: answer }]
    answer:
      description: Reply to the customer.
      requires: [{ name: reply, from: agent }]
      transitions: [{ toState: listen }]
