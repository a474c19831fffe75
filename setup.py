"""What pyproject.toml cannot say: the cffi module, and the wheel's abi3 tag where it has one."""

import sysconfig

from setuptools import setup

abi3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
setup(
    cffi_modules=["build_ffi.py:builder"],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if abi3 else {},
)
