# Accepts the ID tokens of one OpenID Connect issuer.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer:
    # Exactly the tokens' iss claim. If the host does not trust its CA, add certificateAuthority, in PEM.
    url: https://login.example.com
    # The client ID that you registered with the issuer.
    audiences: [kubernetes]
  claimMappings:
    # The prefixes keep the issuer from naming a built-in user or group, such as system:masters.
    username: {claim: email, prefix: "oidc:"}
    groups: {claim: groups, prefix: "oidc:"}
