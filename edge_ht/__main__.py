import sys

from edge_ht.cli import main

sys.exit(main())
