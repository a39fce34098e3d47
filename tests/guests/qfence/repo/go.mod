module example.lan/qfence

go 1.26

toolchain go1.26.3
