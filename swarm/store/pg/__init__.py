"""The store on PostgreSQL, which many hosts share. Start reading at `store`."""
