from markovgames.cli.main import main

main()
