"""How `catalog up` installs and runs its services."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints
from pydantic_settings import NoDecode

from catalog.settings.base import Section, comma_separated

NEO4J_VERSION = "5.26.30"

Device = Annotated[str, StringConstraints(pattern=r"^(cpu|cuda:\d+)$")]
StackRole = Literal["api", "worker", "none"]


class StackSettings(Section):
    """The local stack"""

    cache_dir: Path | None = None
    """Where Java, Neo4j, Redis and Node are installed. Defaults to the user's cache folder."""
    conda_channel: str = "conda-forge"
    """The conda channel that they come from: a name, or the address of a mirror."""
    stack_roles: Annotated[tuple[StackRole, ...], NoDecode, comma_separated] = ("api", "worker")
    """What `catalog up` runs beside Neo4j and Redis: `api`, `worker`, both, or `none`."""
    stack_devices: Annotated[tuple[Device, ...], NoDecode, comma_separated] = ()
    """The devices that get a worker each, as in `cpu,cuda:1`. Defaults to the CPU and every GPU."""
    stack_start_seconds: float = Field(300, gt=0)
    """How long `catalog up` waits for the services to answer."""
    stack_stop_seconds: float = Field(60, gt=0)
    """How long a service has to stop by itself before it is killed."""
    stack_hang_seconds: float = Field(60, gt=0)
    """How long a service may fail to answer before it is killed and restarted."""
    stack_log_bytes: int = Field(20_000_000, gt=0)
    """The size at which a service's log is cut. The part before the last cut is kept."""
    neo4j_version: str = Field(NEO4J_VERSION, pattern=r"^\d+\.\d+\.\d+$")
    """The release of the local Neo4j. A home that a later one has opened cannot go back."""
    neo4j_heap: str = Field("2g", pattern=r"^\d+[mMgG]$")
    """The most Java heap that the local Neo4j uses."""
    neo4j_page_cache: str = Field("1g", pattern=r"^\d+[mMgG]$")
    """The memory in which the local Neo4j caches its files."""
    neo4j_settings: str = Field("", pattern=r"^\s*([\w.]+=\S+\s*)*$")
    """More settings for the local Neo4j, as `name=value`, separated by spaces."""
    neo4j_java_options: str = "-XX:+UseParallelGC"
    """Options for the local Neo4j's Java. This garbage collector makes large writes quicker."""
