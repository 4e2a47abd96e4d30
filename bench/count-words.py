# Usage: count-words.py INPUT OUTPUT. Writes one result for each file below INPUT.
import os
import sys

total = 0
for directory, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(os.path.join(directory, name)) as source:
            words = len(source.read().split())
        with open(os.path.join(sys.argv[2], name + ".count"), "w") as result:
            result.write(f"{words}\n")
        total += words
print(total)
