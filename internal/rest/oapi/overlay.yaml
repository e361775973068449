overlay: 1.0.0
info: {title: Generate no code for errors, version: "1"}
actions:
  - description: Operations return Go errors, and Hooks.Fail writes the problem.
    target: $.paths.*.*.responses['404','409','412','4XX','5XX']
    remove: true
