"""The far side of the sandbox. Nothing here has a credential, and only `tasks` loads torch.

worker ── fork server ── keeper ── runner
          imports torch  watches   builds and traces one model
"""
