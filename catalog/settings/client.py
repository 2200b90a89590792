"""How the command line and `catalog.Client` reach a server."""

from pydantic import Field, SecretStr

from catalog.settings import CLIENT_CONNECT_SECONDS, CLIENT_TIMEOUT_SECONDS
from catalog.settings.base import Section


class ClientSettings(Section):
    """Client and command line"""

    url: str = ""
    """The server's address. Left empty, it is the one that `catalog up` runs."""
    token: SecretStr = SecretStr("")
    """The token to sign in with. Left empty, the local admin token goes to the local server."""
    client_timeout_seconds: float = Field(default=CLIENT_TIMEOUT_SECONDS, gt=0)
    """How long to wait for an answer."""
    client_connect_seconds: float = Field(default=CLIENT_CONNECT_SECONDS, gt=0)
    """How long to wait for a connection."""
    client_retry_seconds: float = Field(default=20, ge=0)
    """How long to keep trying an upload, a submission or a publication that was cut off."""
    client_outage_seconds: float = Field(default=300, ge=0)
    """How long the server may be away while the client waits for a job."""
    mlflow_page_size: int = Field(default=100, ge=1, le=1000)
    """How many models or versions `catalog import mlflow` asks MLflow for at a time."""
    debug: bool = False
    """Show the traceback when a command fails."""
