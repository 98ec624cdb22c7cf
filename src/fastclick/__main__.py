from fastclick.cli import main

main()
