from inherit_mas.cli import main

main()
