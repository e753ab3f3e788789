"""A mock of GitHub's OAuth service, which signs everyone in as one profile."""

import base64
import hashlib

from fastapi import FastAPI, Form, Header
from fastapi.responses import RedirectResponse

SECRET = "hush"


def github(profile):
    provider, asked = FastAPI(), {}

    @provider.get("/login/oauth/authorize")
    def authorize(redirect_uri: str, state: str, code_challenge: str):
        asked["challenge"] = code_challenge
        return RedirectResponse(f"{redirect_uri}?code=good&state={state}")

    @provider.post("/login/oauth/access_token")
    def token(code: str = Form(), client_secret: str = Form(), code_verifier: str = Form()):
        proof = base64.urlsafe_b64encode(hashlib.sha256(code_verifier.encode()).digest())
        if (code, client_secret, proof[:-1].decode()) != ("good", SECRET, asked["challenge"]):
            return {"error": "bad_verification_code"}
        return {"access_token": "token", "token_type": "bearer"}

    @provider.get("/user")
    def user(authorization: str = Header()):
        return profile if authorization == "Bearer token" else {}

    return provider
