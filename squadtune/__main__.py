from squadtune.cli import main

main()
