from gpuprof_nb.cli import main

raise SystemExit(main())
