"""What the HTTP API says about a version's profiles."""

from typing_extensions import TypedDict

from catalog.graph.profiles.answers import ProfileSummary


class StoredProfile(ProfileSummary):
    """A profile's totals, and who added it when."""

    model: str
    version: int
    created_by: str
    created_at: str


class StoredProfiles(TypedDict):
    """The first is the one that answers when no device is named: a GPU's, else the CPU's."""

    items: list[StoredProfile]
    next: None
    # Whether a worker can make another, which takes a version that was submitted.
    has_source: bool
