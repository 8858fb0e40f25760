from okstra.cli.main import main

main()
