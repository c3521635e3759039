name: latin
