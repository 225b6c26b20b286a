configuration: {inlineSecretRef: mine}
