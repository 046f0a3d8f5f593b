from formulasmith.cli import main

main()
