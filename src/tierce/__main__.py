from tierce._cli import main

main()
