from ppdm_net.cli import main

main()
