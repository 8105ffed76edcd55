"""What the tests need from the network. Run this file before shutting the network out."""

from magnon_verl.core.machinery.toolchain import Tool
from magnon_verl.core.recipes import load_recipe
from magnon_verl.core.trainer.launch.base_model import find_model

STRACE = Tool("strace", ("strace=7.2=hebe6cf0_0",), ("strace",))
BROWSER = Tool(
    "firefox",
    (
        "firefox=157.0=hee9eb32_0",
        "geckodriver=0.37.1=hbf1d777_0",
        "gtk3=3.24.52=ha5ea40c_0",
        "alsa-lib=1.2.16.1=h7cc23a3_1",
        "dbus=1.16.2=he8c428d_2",
    ),
    ("firefox", "geckodriver"),
)

if __name__ == "__main__":
    STRACE.prefix()
    BROWSER.prefix()
    find_model(load_recipe("grpo_eda_quickstart").base_model, download=True)
