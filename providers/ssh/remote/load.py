"""Loads the other modules from the second line of the input, and answers the request on the third."""

import json
import sys
import types

for name, source in json.loads(sys.stdin.readline()):
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name + ".py", "exec"), vars(module))  # noqa: S102
sys.modules["answer"].main(json.loads(sys.stdin.readline()))
