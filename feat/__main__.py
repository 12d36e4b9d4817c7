import sys

from feat.cli.main import main

sys.exit(main())
