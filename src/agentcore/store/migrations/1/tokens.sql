-- The server's tokens. Only a digest of each is kept, and a revoked one keeps its name.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    scopes TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

-- Sign-ins to the console. `seal` ties a session to the token that opened it, so it ends with that token.
CREATE TABLE sessions (digest TEXT PRIMARY KEY, name TEXT NOT NULL, seal TEXT NOT NULL, expires_at BIGINT NOT NULL);
