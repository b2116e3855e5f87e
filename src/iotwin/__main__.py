from iotwin.cli.main import main

main()
