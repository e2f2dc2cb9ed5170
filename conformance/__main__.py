"""`python -m causalcheck`."""

from causalcheck.cli import main

raise SystemExit(main())
