"""Code that runs inside the sandbox. Nothing here has a credential, and only `tasks` loads torch.

worker ── fork server ── watchdog ── runner
          imports torch  limits      builds and traces one model

The worker holds the credentials and never loads torch. The runner is `catalog-runner` in `ps`.
"""
