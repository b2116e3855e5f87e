"""Prints a line of C for each constant, simple type and callback in the connector's header."""

import re
import sys
from pathlib import Path

header = re.sub(r"//.*", "", Path(sys.argv[1]).read_text())
for body in re.findall(r"enum \{(.*?)\}", header, re.DOTALL):
    for name in re.findall(r"\bH5\w+", body):
        print(f"VALUE({name});")
for names in re.findall(r"typedef (?:int|u?int64_t) (.*?);", header, re.DOTALL):
    for name in re.findall(r"\w+", names):
        print(f"SIZE({name});")
classes = re.findall(r"typedef struct \{([^{}]*)\} (H5VL_\w+_class_t);", header)
classes.append((re.findall(r"struct H5VL_class_t \{(.*?)\}", header, re.DOTALL)[0], "H5VL_class_t"))
for body, name in classes:
    for pointer, plain in re.findall(r"\(\*(\w+)\)|(\w+);", body):
        print(f"AT({name}, {pointer or plain});")
