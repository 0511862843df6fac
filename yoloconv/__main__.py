import sys

from yoloconv.cli import main

sys.exit(main())
