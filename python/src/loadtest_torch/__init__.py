"""Record where the time goes in a PyTorch model. The loadtest program does the analysis.

with loadtest_torch.profile(model, warmup=run) as p:
    run()
print(p.report())
p.save_html("profile.html")
"""

from loadtest_torch.recorder import measure, profile
from loadtest_torch.result import Profile, ProfileError

__all__ = ["Profile", "ProfileError", "measure", "profile"]
